"""One small class for each table or figure. `report.page` lists them in the order shown."""
