"""The default fit: a committee of networks, weighted and calibrated on rows that they did not see."""
