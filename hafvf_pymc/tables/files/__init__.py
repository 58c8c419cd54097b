"""Files and folders: from their bytes to cells under headers, and back."""
