//! Passes calls on. Every argument and result in OpenCL fits a register for integers, so all are words here.

use std::ptr::from_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::functions::PLACES;
use crate::panic::{guard, is_off};

const INVALID_OPERATION: i32 = -59;

/// By place, the function of the next layer or of the driver.
pub static NEXT: [AtomicUsize; PLACES] = [const { AtomicUsize::new(0) }; _];

macro_rules! arities {
    ($($takes:ident($($word:ident)*))*) => {
        $(pub unsafe extern "C" fn $takes<const PLACE: usize>($($word: usize),*) -> usize {
            let mut outcome = None;
            // SAFETY: these are the program's own arguments.
            unsafe {
                if !is_off() {
                    guard(|| super::call(PLACE, &mut [$($word),*], &mut outcome));
                }
                outcome.unwrap_or_else(|| next(PLACE, &[$($word),*]))
            }
        })*

        /// # Safety
        /// `words` must be right for the function at this place.
        #[inline]
        pub unsafe fn next(place: usize, words: &[usize]) -> usize {
            let function = NEXT[place].load(Relaxed);
            match *words {
                $([$($word),*] if function != 0 => {
                    type Function = unsafe extern "C" fn($($word: usize),*) -> usize;
                    // SAFETY: by the caller's word.
                    unsafe { std::mem::transmute::<usize, Function>(function)($($word),*) }
                })*
                _ => INVALID_OPERATION as usize,
            }
        }
    };
}

arities! {
    takes_1(a)
    takes_2(a b)
    takes_3(a b c)
    takes_4(a b c d)
    takes_5(a b c d e)
    takes_6(a b c d e f)
    takes_7(a b c d e f g)
    takes_8(a b c d e f g h)
    takes_9(a b c d e f g h i)
    takes_10(a b c d e f g h i j)
    takes_11(a b c d e f g h i j k)
    takes_12(a b c d e f g h i j k l)
    takes_13(a b c d e f g h i j k l m)
    takes_14(a b c d e f g h i j k l m n)
}

pub fn address<T>(place: &mut T) -> usize {
    from_mut(place).expose_provenance()
}

/// Asks one of the `clGet*Info` functions for a number.
///
/// # Safety
/// `object` must be of that function's kind.
pub unsafe fn number(place: usize, object: usize, question: usize) -> Option<u64> {
    let mut answer = 0;
    // SAFETY: by the caller's word.
    (unsafe { next(place, &[object, question, 8, address(&mut answer), 0]) } as i32 == 0)
        .then_some(answer)
}

/// Likewise for a text, which is empty if there is no answer.
///
/// # Safety
/// Likewise.
#[inline]
pub unsafe fn text<T>(
    place: usize,
    object: usize,
    question: usize,
    take: impl FnOnce(&[u8]) -> T,
) -> T {
    let (mut short, mut long, mut length) = ([0u8; 256], Vec::new(), 0usize);
    let length_at = address(&mut length);
    // SAFETY: by the caller's word.
    let ask =
        |room, at| unsafe { next(place, &[object, question, room, at, length_at]) } as i32 == 0;
    let answer = if ask(short.len(), address(&mut short)) {
        &short[..]
    } else {
        long.resize(if ask(0, 0) { length } else { 0 }, 0);
        ask(long.len(), long.as_mut_ptr().expose_provenance());
        &long
    };
    take(std::ffi::CStr::from_bytes_until_nul(answer).unwrap_or_default().to_bytes())
}
