"""The operators and pure calls of Hugging Face's transformers."""
