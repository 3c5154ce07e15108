"""The smallest files that pass for an image and a PDF."""

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
PDF = b"%PDF-1.4\n" + bytes(range(256)) + b"\n%%EOF"
