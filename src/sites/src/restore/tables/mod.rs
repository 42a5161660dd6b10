//! Restores a database. `load` directs the work: `survey` chooses the column types, and `ddl` writes the statements.

pub(crate) mod ddl;
pub(crate) mod enum_values;
pub(crate) mod fit;
pub(crate) mod load;
pub(crate) mod names;
pub(crate) mod omissions;
pub(crate) mod survey;
