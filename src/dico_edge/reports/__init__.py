"""What leaves a gallery: contact sheets, clips, cases, data sets and summaries."""
