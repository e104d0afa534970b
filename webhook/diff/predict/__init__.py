"""What Flux would do if a change were merged. Start at `predict.predict`; `report` has what it returns."""
