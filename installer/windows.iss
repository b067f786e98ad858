; Inno Setup script, compiled by `python -m installer` on Windows. It has not been run.
[Setup]
AppId=ubix-viewer
AppName=UBIX Viewer
AppVersion={#Version}
DefaultDirName={autopf}\UBIX Viewer
DisableProgramGroupPage=yes
PrivilegesRequired=lowest
PrivilegesRequiredOverridesAllowed=dialog
ArchitecturesAllowed=x64compatible
ArchitecturesInstallIn64BitMode=x64compatible
LicenseFile=..\LICENSE
OutputDir=..\dist
OutputBaseFilename=ubix-viewer-{#Version}-windows-setup
UninstallDisplayIcon={app}\ubix-viewer.exe
SolidCompression=yes
WizardStyle=modern

[Files]
Source: "..\dist\ubix-viewer\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\UBIX Viewer"; Filename: "{app}\ubix-viewer.exe"

[Run]
Filename: "{app}\ubix-viewer.exe"; Parameters: "--demo"; Description: "Open the demo"; Flags: postinstall nowait skipifsilent
