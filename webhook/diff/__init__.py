"""What merging a change would delete: `render` builds both revisions, and `predict` judges the difference."""
