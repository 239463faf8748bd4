"""The run folder, its manifest, and the formats that earlier releases saved."""
