"""Pictures of the tables that ``checks`` computes. The only user of Matplotlib."""
