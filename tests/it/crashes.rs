//! Failed file operations, lost writes and killed processes.
