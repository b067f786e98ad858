"""The desktop application, the PDF report and the ``ubix`` command."""
