//! Decompresses a file as a load does and discards it: the benchmark's floor for compressed traces.

use std::fs::File;
use std::io::Read;

/// As much as the reader of Chrome JSON takes at a time.
const CHUNK_BYTES: usize = 1 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: inflate FILE")?;
    let mut content = tracewell_io::content::open(Box::new(File::open(path)?))?;
    let mut buffer = vec![0; CHUNK_BYTES];
    let mut total = 0;
    while let length @ 1.. = content.read(&mut buffer)? {
        total += length;
    }
    println!("{total}");
    Ok(())
}
