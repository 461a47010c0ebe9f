"""The alignment model: a translator that is built from three BERTs."""
