"""From photos to masks, severities and scores."""
