"""The one training loop. Fits train side by side, and a single fit is a batch of one."""
