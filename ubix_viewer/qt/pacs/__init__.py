"""The PACS dialogs and background transfers of the main window."""
