// This is another project's file, and is badly laid out.
