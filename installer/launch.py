"""The entry point of both frozen executables, which it tells apart by their file names."""

import multiprocessing
import sys
from pathlib import Path

multiprocessing.freeze_support()
if Path(sys.executable).stem == "ubix":
    from ubix_viewer.cli.main import main
else:
    from ubix_viewer.qt.app import main

sys.exit(main())
