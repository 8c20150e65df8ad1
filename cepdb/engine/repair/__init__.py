"""Running rules again over the stored past. It knows operators only as `Operator`."""
