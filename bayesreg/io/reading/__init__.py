"""Tables from files, as people and spreadsheets save them."""
