//! A table of text for a front end to print.

/// Columns of figures, followed by a column of names.
#[derive(Clone, Debug)]
pub struct Table {
    /// The line above the table.
    pub title: String,
    /// One header for each figure, and a last one for the name.
    pub headers: &'static [&'static str],
    /// The rows to print.
    pub rows: Vec<Row>,
    /// How many further rows were left out.
    pub omitted: usize,
}

/// One row of a [`Table`].
#[derive(Clone, Debug)]
pub struct Row {
    /// The formatted figures.
    pub figures: Vec<String>,
    /// The name, which may be shortened to fit the screen.
    pub name: String,
}
