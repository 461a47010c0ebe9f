"""Translation on CTranslate2. With a composed model, nothing here imports torch."""
