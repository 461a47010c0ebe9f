"""The Translator and routing. With a composed model, nothing here imports torch."""
