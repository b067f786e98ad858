# Builds the Windows installer on demand. This workflow has not been run.
name: Windows installer
on: workflow_dispatch
permissions:
  contents: read
jobs:
  build:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: choco install innosetup --no-progress
      - run: pip install --only-binary ":all:" -e ".[installer]"
      - run: python -m installer
      - uses: actions/upload-artifact@v4
        with:
          name: windows-installer
          path: dist/*-setup.exe
