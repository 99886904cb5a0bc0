"""What the text formats share: chunks of whole lines, and the number scanner."""
