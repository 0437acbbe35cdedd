//! Prints a defmt log as plain lines: `decode ELF < raw`.

use std::error::Error;
use std::io::{self, Read};
use std::{env, fs};

use defmt_decoder::{DecodeError, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: decode ELF < raw")?;
    let elf = fs::read(&path).map_err(|error| format!("{path}: {error}"))?;
    let table = Table::parse(&elf)?.ok_or(format!("{path} has no defmt table"))?;

    let mut raw = Vec::new();
    io::stdin().read_to_end(&mut raw)?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(&raw);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display(false)),
            Err(DecodeError::UnexpectedEof) => return Ok(()),
            Err(DecodeError::Malformed) => return Err(format!("not a log of {path}").into()),
        }
    }
}
