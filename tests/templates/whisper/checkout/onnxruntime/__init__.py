"""As in the real checkout, these sources hide the installed package from a Python that looks in the current folder."""

raise ModuleNotFoundError("No module named 'onnxruntime.capi'")
