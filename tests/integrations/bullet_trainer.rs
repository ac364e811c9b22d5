//! Stands in for a trainer: `bullet_trainer RECIPE SKIP COUNT [FLAG VALUE]...` prints so many records.
//! The test puts the manual's lines in manual.rs, which find their names of bullet's here.

extern crate self as bullet_lib;
extern crate self as bullet_trainer;

use std::io::Write;

pub mod reader {
    pub trait DataReader<T>: Clone + Send + Sync + 'static {
        fn read_chunks<F: FnMut(&[T]) -> bool>(&self, skip_count: usize, f: F);
    }
}

pub mod game {
    pub mod formats {
        pub mod bulletformat {
            #[derive(Clone, Copy)]
            pub struct ChessBoard(pub [u64; 4]);
        }
    }
}

include!("manual.rs");

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut pipe = datapipe::Pipe::new(&arguments[0]);
    for pair in arguments[3..].chunks(2) {
        pipe = if pair[0] == "--program" { pipe.program(&pair[1]) } else { pipe.option(&pair[0], &pair[1]) };
    }
    let mut left: usize = arguments[2].parse().unwrap();
    pipe.read_chunks(arguments[1].parse().unwrap(), |boards| {
        let taken = &boards[..left.min(boards.len())];
        let bytes: Vec<u8> = taken.iter().flat_map(|board| board.0).flat_map(u64::to_le_bytes).collect();
        std::io::stdout().write_all(&bytes).unwrap();
        left -= taken.len();
        left == 0
    });
}
