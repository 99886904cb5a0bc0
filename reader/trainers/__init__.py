"""What Lightning, Accelerate and Hugging Face's Trainer need in order to be exact with our loaders.

They rebuild loaders, keep their first length and pad their ranks, and offer no public way to change that. So a few of
their methods are wrapped, the first time that one of them handles a loader of ours. Other loaders pass through.
"""
