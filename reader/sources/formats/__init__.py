"""One module or folder for each file format. None knows another."""
