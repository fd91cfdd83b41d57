//! Decides whether two series of steps differ by more than the steps of each do.

use crate::figures::median;

/// Runs of one program differ by this fraction, however steady each is.
const DRIFT: f64 = 0.03;
/// The assumed noise if neither run has two steps, so that no spread is known.
const DEFAULT_NOISE: f64 = 0.10;
/// A step is treated as at most this many median deviations away from the median.
const MAX_DEVIATIONS: i64 = 5;

/// The mean and the variation of a figure over the steps.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spread {
    pub mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
    count: usize,
}

impl Spread {
    /// Describes `count` steps. Those that `values` leaves out count as 0.
    pub fn new(values: impl Iterator<Item = f64>, count: usize) -> Self {
        let (sum, squares) =
            values.fold((0.0, 0.0), |(sum, squares), value| (sum + value, squares + value * value));
        let mean = sum / count.max(1) as f64;
        Self { mean, squares: (squares - mean * sum).max(0.0), count }
    }

    /// Uses the median and clamps outliers, so that one stall does not hide a change.
    pub fn robust(values: &[i64]) -> Self {
        let middle = median(values.iter().copied());
        let limit = median(values.iter().map(|value| (value - middle).abs()))
            .saturating_mul(MAX_DEVIATIONS);
        let distances = values.iter().map(|value| (value - middle).clamp(-limit, limit) as f64);
        Self { mean: middle as f64, ..Self::new(distances, values.len()) }
    }

    /// The standard deviation.
    pub fn deviation(self) -> f64 {
        (self.squares / self.count.saturating_sub(1).max(1) as f64).sqrt()
    }

    /// The smallest difference from `other` that is not noise.
    pub fn noise(self, other: Self) -> f64 {
        let counts = [self.count, other.count].map(|count| count.max(1) as f64);
        let (freedom, size) = (counts[0] + counts[1] - 2.0, self.mean.min(other.mean).abs());
        if freedom == 0.0 {
            return DEFAULT_NOISE * size;
        }
        let deviation = ((self.squares + other.squares) / freedom).sqrt();
        // Close to Student's t for 99% from three degrees of freedom on.
        let t = 2.58 + 4.5 / freedom + 15.0 / (freedom * freedom);
        // Neighbouring steps are correlated, so each counts as half an observation.
        let error = deviation * (2.0 / counts[0] + 2.0 / counts[1]).sqrt();
        (t * error).max(deviation).max(DRIFT * size)
    }
}
