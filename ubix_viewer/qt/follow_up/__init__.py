"""The Compare window and the patient page."""
