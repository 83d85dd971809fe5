//! Takes the mean of a [`FiniteSum`] in blocks of rows, on threads, with the same bits for any thread count.

use crate::base::prelude::*;
use crate::base::{BoxError, filled};
use crate::linalg::{get_thread_count, parallel_reduce};
use crate::problem::{FiniteSum, PREFETCH_DISTANCE};

const BLOCK_ROWS: usize = 512;

/// A block of sparse rows holds at least this many entries for each variable.
const MIN_ENTRIES_PER_VARIABLE: usize = 8;

/// A batch of up to this many rows is a single call.
const MAX_UNSPLIT_BATCH: usize = 8 * BLOCK_ROWS;

/// The memory for concurrent blocks, unless one for each thread needs more.
const CONCURRENT_BYTES: usize = 1 << 20;

/// The rows times variables from which a pass uses threads.
const MIN_THREADED_WORK: usize = 1 << 14;

/// The number of shuffled rows in one call of [`FiniteSum::locate`].
const LOCATED_ROWS: usize = 16;

/// The buffers for passes over one sum.
#[derive(Default)]
pub(crate) struct RowBlocks<T> {
    block_rows: usize,
    /// The blocks that are evaluated concurrently, and then added in order.
    blocks: Vec<Block<T>>,
    /// In `f64`, since an `f32` sum stops growing at 2²⁴ terms.
    gradient_sum: Vec<f64>,
}

struct Block<T> {
    /// The position of its first row within the pass.
    offset: usize,
    rows: Vec<usize>,
    gradient: Vec<T>,
    value: Result<T, BoxError>,
}

/// Takes a block's rows and its gradient buffer, and returns its mean value.
type BlockFunction<'a, T> = &'a (dyn Fn(&[usize], &mut [T]) -> Result<T, BoxError> + Sync);

/// The rows of a pass.
#[derive(Clone, Copy)]
enum RowSet<'a> {
    All(usize),
    Listed(&'a [usize]),
}

impl RowSet<'_> {
    fn len(self) -> usize {
        match self {
            Self::All(row_count) => row_count,
            Self::Listed(rows) => rows.len(),
        }
    }

    /// Sets `block` to at most `block_rows` rows from `offset` on.
    fn copy_block(self, offset: usize, block_rows: usize, block: &mut Vec<usize>) {
        let positions = offset..self.len().min(offset.saturating_add(block_rows));
        block.clear();
        match self {
            Self::All(_) => block.extend(positions),
            Self::Listed(rows) => block.extend_from_slice(&rows[positions]),
        }
    }
}

impl<T: Scalar> RowBlocks<T> {
    /// The mean value and gradient over all rows.
    pub fn compute_value_and_gradient(
        &mut self,
        sum: &dyn FiniteSum<T>,
        x: &[T],
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        self.allocate(sum, x.len())?;
        let evaluate = |rows: &[usize], mean: &mut [T]| sum.mean_value_and_gradient(x, rows, mean);
        self.compute_mean(RowSet::All(sum.rows()), x.len(), &evaluate, gradient)
    }

    /// The mean value over all rows. `scratch` holds a zero for each variable, and may be overwritten.
    pub fn compute_value(
        &mut self,
        sum: &dyn FiniteSum<T>,
        x: &[T],
        scratch: &mut [T],
    ) -> Result<T, BoxError> {
        self.allocate(sum, x.len())?;
        let scratch = if sum.has_quick_values() { &mut [] } else { scratch };
        let evaluate = |rows: &[usize], scratch: &mut [T]| sum.mean_value(x, rows, scratch);
        self.compute_mean(RowSet::All(sum.rows()), x.len(), &evaluate, scratch)
    }

    /// The mean value and gradient over `rows`. `upcoming_rows` are the rest of the epoch.
    #[inline]
    pub(super) fn compute_batch(
        &mut self,
        sum: &dyn FiniteSum<T>,
        x: &[T],
        (rows, upcoming_rows): (&[usize], &[usize]),
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        if rows.len() <= MAX_UNSPLIT_BATCH {
            prefetch_rows(sum, rows.len(), upcoming_rows);
            return sum.mean_value_and_gradient(x, rows, gradient);
        }
        self.allocate(sum, x.len())?;
        let evaluate = |rows: &[usize], mean: &mut [T]| sum.mean_value_and_gradient(x, rows, mean);
        self.compute_mean(RowSet::Listed(rows), x.len(), &evaluate, gradient)
    }

    /// Chooses the block size and allocates the blocks, on the first pass.
    fn allocate(&mut self, sum: &dyn FiniteSum<T>, variable_count: usize) -> Result<(), Error> {
        if !self.blocks.is_empty() {
            return Ok(());
        }
        let row_count = sum.rows();
        self.block_rows = BLOCK_ROWS;
        if let Some(entries_per_row) = sum.entries_per_row() {
            let min_block_entries = (MIN_ENTRIES_PER_VARIABLE * variable_count).max(1);
            let max_blocks = (row_count.saturating_mul(entries_per_row) / min_block_entries).max(4);
            // A power of two of blocks divides evenly among threads.
            self.block_rows = row_count.div_ceil(1 << max_blocks.ilog2()).max(BLOCK_ROWS);
        }
        let block_count = row_count.div_ceil(self.block_rows);
        let block_bytes =
            self.block_rows.saturating_mul(size_of::<usize>()) + variable_count * size_of::<T>();
        let concurrent_count = match CONCURRENT_BYTES / block_bytes {
            count if count >= block_count => block_count,
            count => count.max(get_thread_count()).min(block_count),
        };
        let new_block = |_| {
            let rows = filled(0, self.block_rows.min(row_count))?;
            let gradient = filled(T::zero(), variable_count)?;
            Ok(Block { offset: 0, rows, gradient, value: Ok(T::zero()) })
        };
        self.gradient_sum = filled(0.0, if block_count > 1 { variable_count } else { 0 })?;
        self.blocks = (0..concurrent_count).map(new_block).collect::<Result<_, Error>>()?;
        Ok(())
    }

    /// `gradient` is empty if `evaluate` needs none.
    fn compute_mean(
        &mut self,
        rows: RowSet<'_>,
        variable_count: usize,
        evaluate: BlockFunction<'_, T>,
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        let block_rows = self.block_rows;
        let row_count = rows.len();
        if row_count <= block_rows {
            rows.copy_block(0, block_rows, &mut self.blocks[0].rows);
            return evaluate(&self.blocks[0].rows, gradient);
        }

        let gradient_len = gradient.len();
        let evaluate_blocks = |_, blocks: &mut [Block<T>]| {
            for block in blocks {
                rows.copy_block(block.offset, block_rows, &mut block.rows);
                block.gradient[..gradient_len].fill(-T::zero());
                block.value = evaluate(&block.rows, &mut block.gradient[..gradient_len]);
            }
        };
        let is_threaded =
            row_count >= 4 * BLOCK_ROWS || row_count * variable_count >= MIN_THREADED_WORK;
        let mut value_sum = 0.0;
        let mut offset = 0;
        self.gradient_sum[..gradient_len].fill(-0.0);
        while offset < row_count {
            let block_count = self.blocks.len().min((row_count - offset).div_ceil(block_rows));
            let blocks = &mut self.blocks[..block_count];
            for (k, block) in blocks.iter_mut().enumerate() {
                block.offset = offset + k * block_rows;
            }
            parallel_reduce(
                block_count,
                &mut *blocks,
                1,
                is_threaded,
                &evaluate_blocks,
                &|(), ()| (),
            );
            for block in blocks {
                let weight = block.rows.len() as f64;
                value_sum += weight * core::mem::replace(&mut block.value, Ok(T::zero()))?.as_f64();
                for (sum, entry) in
                    self.gradient_sum.iter_mut().zip(&block.gradient[..gradient_len])
                {
                    *sum += weight * entry.as_f64();
                }
                offset += block.rows.len();
            }
        }
        for (entry, sum) in gradient.iter_mut().zip(&self.gradient_sum) {
            *entry = T::from_f64(sum / row_count as f64);
        }
        Ok(T::from_f64(value_sum / row_count as f64))
    }
}

/// Prefetches as many `upcoming_rows` as a batch consumes, so that each row is prefetched once.
#[inline]
fn prefetch_rows<T: Scalar>(sum: &dyn FiniteSum<T>, batch_size: usize, upcoming_rows: &[usize]) {
    let remaining = upcoming_rows.len();
    let group_count = (remaining + batch_size) / LOCATED_ROWS - remaining / LOCATED_ROWS;
    let located = PREFETCH_DISTANCE..PREFETCH_DISTANCE + group_count * LOCATED_ROWS;
    if group_count > 0
        && let Some(rows) = upcoming_rows.get(located)
    {
        sum.locate(rows);
    }
    let already_prefetched = PREFETCH_DISTANCE.saturating_sub(batch_size);
    for &row in upcoming_rows.iter().take(PREFETCH_DISTANCE).skip(already_prefetched) {
        sum.prefetch(row);
    }
}
