"""Reading a Helm release's record, and the chart in it."""
