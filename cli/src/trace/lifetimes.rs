//! The rows of a lifetime CSV.

use std::collections::HashMap;

use super::header::{self, COLUMNS, Header};
use super::number::Notation;
use super::{Block, Flaw, quoted};

/// A last row that no text can hold. If it does not come back as a row, a quote swallowed it.
const SENTINEL: &str = "\0";

struct Row {
    line: usize,
    cells: Vec<String>,
}

impl Row {
    fn cell(&self, position: usize) -> &str {
        self.cells.get(position).map_or("", String::as_str)
    }
}

/// The names of the file's other columns, and its blocks.
pub(super) fn parse(text: &str) -> Result<(Vec<String>, Vec<Block>), Flaw> {
    let header = Header::find(text)?;
    let positions = header.positions()?;
    let rows = rows(text, &header)?;
    let [id, numbers @ ..] = positions;
    let numeric_cells = rows.iter().flat_map(|row| numbers.map(|at| row.cell(at)));
    let notation = Notation::infer(numeric_cells, header.separator);

    // Old placements are dropped, so that new ones do not make a second `offset` column.
    let extras: Vec<usize> = (0..header.names.len())
        .filter(|at| !positions.contains(at) && !header::is_named(&header.names[*at], "offset"))
        .filter(|&at| !header.names[at].is_empty() || rows.iter().any(|r| !r.cell(at).is_empty()))
        .collect();

    let mut first_lines = HashMap::with_capacity(rows.len());
    let mut blocks = Vec::with_capacity(rows.len());
    for row in &rows {
        let block = check_shape(row, &header, positions)
            .and_then(|()| block(row, positions, &extras, notation))
            .map_err(|cause| Flaw::at(row.line, cause))?;
        if let Some(first) = first_lines.insert(row.cell(id), row.line) {
            let cause = format!("id {} is already used on line {first}", quoted(&block.id));
            return Err(Flaw::at(row.line, cause));
        }
        blocks.push(block);
    }
    check_for_totals(&blocks)?;
    let names = extras.iter().map(|&at| header.names[at].clone()).collect();
    Ok((names, blocks))
}

/// The rows below the header that are not empty.
fn rows(text: &str, header: &Header) -> Result<Vec<Row>, Flaw> {
    let table = format!("{}\n{SENTINEL}", &text[header.offset..]);
    let mut reader = header::dialect(header.separator).from_reader(table.as_bytes());
    let mut rows = Vec::new();
    let mut line = header.line;
    for (index, record) in reader.records().enumerate() {
        let record = record.map_err(|error| Flaw::at(line, error.to_string()))?;
        if let Some(position) = record.position() {
            // A record's position is that of the blank lines before it.
            let rest = table.bytes().skip(position.byte() as usize);
            let blank = rest.take_while(|&byte| byte == b'\n').count();
            line = header.line + position.line() as usize - 1 + blank;
        }
        if record.as_slice() == SENTINEL {
            return Ok(rows);
        }
        let cells = header::cells(&record, header.separator);
        let is_code_fence = record.as_slice().trim() == "```";
        if index > 0 && !is_code_fence && cells.iter().any(|cell| !cell.is_empty()) {
            rows.push(Row { line, cells });
        }
    }
    Err(Flaw::at(line, "a quote opens here and is never closed"))
}

fn check_shape(row: &Row, header: &Header, positions: [usize; 4]) -> Result<(), String> {
    let (found, expected) = (row.cells.len(), header.names.len());
    // Spare empty cells are harmless, unless an unquoted 1,024 pushed them there.
    let is_split = |&at: &usize| {
        let next = row.cell(at + 1);
        !positions.contains(&(at + 1)) && next.len() == 3 && next.parse::<u16>().is_ok()
    };
    let is_shifted =
        found > expected && header.separator == b',' && positions[1..].iter().any(is_split);
    if is_shifted || row.cells.iter().skip(expected).any(|cell| !cell.is_empty()) {
        return Err(format!(
            "{found} cells under a header of {expected}; a cell that holds {:?} needs quotes",
            char::from(header.separator)
        ));
    }
    for (at, column) in positions.into_iter().zip(COLUMNS) {
        if at >= found {
            return Err(format!("{column} is missing: the row has {found} of {expected} cells"));
        }
        if row.cell(at).is_empty() {
            return Err(format!("{column} is empty"));
        }
    }
    Ok(())
}

/// A spreadsheet's row of totals would pass for one huge block.
fn check_for_totals(blocks: &[Block]) -> Result<(), Flaw> {
    let [above @ .., last] = blocks else {
        return Ok(());
    };
    let label = last.id.to_lowercase();
    let is_labelled =
        ["total", "sum", "gesamt", "合计", "合計"].iter().any(|word| label.contains(word));
    let is_sum =
        |column: fn(&Block) -> i128| above.iter().map(column).sum::<i128>() == column(last);
    if is_labelled
        && above.len() > 1
        && is_sum(|b| b.size.into())
        && is_sum(|b| b.lower)
        && is_sum(|b| b.upper)
    {
        let id = quoted(&last.id);
        let cause = format!(
            "row {id} holds the totals of the rows above; delete it, or rename it if it is a block"
        );
        return Err(Flaw::at(last.line, cause));
    }
    Ok(())
}

fn block(
    row: &Row,
    positions: [usize; 4],
    extras: &[usize],
    notation: Notation,
) -> Result<Block, String> {
    let [id, lower, upper, size] = positions.map(|at| row.cell(at));
    let number = |column: &str, cell: &str| {
        let parsed = notation.parse(cell);
        parsed.map_err(|problem| format!("{column} {} {problem}", quoted(cell)))
    };
    let (lower, upper) = (number("lower", lower)?, number("upper", upper)?);
    let size = number("size", size)?;
    if upper < lower {
        return Err(format!("upper ({upper}) is less than lower ({lower})"));
    }
    Ok(Block {
        id: id.to_owned(),
        lower,
        upper,
        size: u64::try_from(size).map_err(|_| format!("size {size} is negative"))?,
        line: row.line,
        extras: extras.iter().map(|&at| row.cell(at).to_owned()).collect(),
    })
}
