//! Whether two series of steps differ by more than steps do among themselves.

use crate::figures::median;

/// Runs of one program drift by this much, however steady each is.
const DRIFT: f64 = 0.03;
/// What counts where neither run has two steps, so that no spread is known.
const BLIND: f64 = 0.10;

/// What a figure is from step to step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spread {
    pub mean: f64,
    /// The sum of the squared distances from that.
    squares: f64,
    count: usize,
}

impl Spread {
    /// Of `count` steps. Those that `values` leaves out are 0.
    pub fn of(values: impl Iterator<Item = f64>, count: usize) -> Self {
        let (sum, squares) =
            values.fold((0.0, 0.0), |(sum, squares), it| (sum + it, squares + it * it));
        let mean = sum / count.max(1) as f64;
        Self { mean, squares: (squares - mean * sum).max(0.0), count }
    }

    /// The same around the median, with what lies far out pulled in: one stall must not hide a change.
    pub fn robust(values: &[i64]) -> Self {
        let middle = median(values.iter().copied());
        let reach = median(values.iter().map(|it| (it - middle).abs())).saturating_mul(5);
        let distances = values.iter().map(|it| (it - middle).clamp(-reach, reach) as f64);
        Self { mean: middle as f64, ..Self::of(distances, values.len()) }
    }

    /// The standard deviation.
    pub fn deviation(self) -> f64 {
        (self.squares / self.count.saturating_sub(1).max(1) as f64).sqrt()
    }

    /// The least difference from `other` that is no noise.
    pub fn noise(self, other: Self) -> f64 {
        let counts = [self.count, other.count].map(|it| it.max(1) as f64);
        let (freedom, size) = (counts[0] + counts[1] - 2.0, self.mean.min(other.mean).abs());
        if freedom == 0.0 {
            return BLIND * size;
        }
        let deviation = ((self.squares + other.squares) / freedom).sqrt();
        // Close to Student's t for 99% from three degrees of freedom on.
        let t = 2.58 + 4.5 / freedom + 15.0 / (freedom * freedom);
        // Neighbouring steps share the machine's mood, so each counts as half an observation.
        let error = deviation * (2.0 / counts[0] + 2.0 / counts[1]).sqrt();
        (t * error).max(deviation).max(DRIFT * size)
    }
}
