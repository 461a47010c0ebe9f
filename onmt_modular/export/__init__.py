"""Export weights to a CTranslate2 folder, and check it against the torch model's scores."""
