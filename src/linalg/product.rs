//! The matrix product, blocked and packed after Goto and van de Geijn (2008).
//!
//! Each entry accumulates `BLOCK_DEPTH` terms at a time, in index order and from zero, and adds each partial sum to
//! the output. Lanes hold different entries, so neither the vector width nor the tile shape affects the result.

use super::reduce::{get_thread_count, parallel_reduce};
use super::simd::detect_level;
use crate::base::prelude::*;
use core::ops::Range;
use fearless_simd::{Simd, SimdBase, SimdFloatElement};

/// The rows of a tile: the part of the output whose accumulators stay in registers.
const TILE_ROWS: usize = 6;

/// The terms in one partial sum. Changing it changes the rounding of every product.
const BLOCK_DEPTH: usize = 256;

/// The size limit of a packed block of B, which must stay in the L2 cache.
const MAX_PACKED_BYTES: usize = 1 << 17;

/// The vectors per row of B above which a strided tile of A is reused enough to repay packing it.
const MAX_VECTORS_WITHOUT_PACKING: usize = 15;

/// The multiply-add count and the smallest dimension from which a product uses threads. Below them, waking the threads
/// and moving the matrices between caches costs more than it saves.
const MIN_THREADED_MULTIPLY_ADDS: usize = 1 << 21;
const MIN_THREADED_DIMENSION: usize = 64;

type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// A view of a row-major matrix, or of its transpose. One of the strides is 1.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    entries: &'a [T],
    row_count: usize,
    column_count: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a, T> Matrix<'a, T> {
    pub fn new(entries: &'a [T], column_count: usize) -> Self {
        let row_count = entries.len() / column_count;
        Self { entries, row_count, column_count, row_stride: column_count, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self {
            entries: self.entries,
            row_count: self.column_count,
            column_count: self.row_count,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    fn into_simd_lanes(self) -> Matrix<'a, T::SimdLane>
    where
        T: Scalar,
    {
        let Self { entries, row_count, column_count, row_stride, column_stride } = self;
        Matrix {
            entries: T::as_simd_lanes(entries),
            row_count,
            column_count,
            row_stride,
            column_stride,
        }
    }

    #[inline(always)]
    fn slice_rows(self, rows: Range<usize>) -> Self {
        let entries = &self.entries[rows.start * self.row_stride..];
        Self { entries, row_count: rows.len(), ..self }
    }

    #[inline(always)]
    fn slice_columns(self, columns: Range<usize>) -> Self {
        let entries = &self.entries[columns.start * self.column_stride..];
        Self { entries, column_count: columns.len(), ..self }
    }
}

/// The entries of the output that a product must update.
#[derive(Clone, Copy)]
enum Region {
    Full,
    UpperTriangle,
}

/// Adds A·B to the row-major matrix `sum`.
pub(crate) fn add_product<T: Scalar>(sum: &mut [T], a: Matrix<'_, T>, b: Matrix<'_, T>) {
    if sum.is_empty() || a.column_count == 0 {
        return;
    }
    let dimensions = [a.row_count, a.column_count, b.column_count];
    let is_threaded = dimensions.iter().all(|&dimension| dimension >= MIN_THREADED_DIMENSION)
        && sum.len().saturating_mul(a.column_count) >= MIN_THREADED_MULTIPLY_ADDS;
    let task_count = if is_threaded { get_thread_count() } else { 1 };
    let rows_per_task = a.row_count.div_ceil(task_count).next_multiple_of(TILE_ROWS);
    let run_task = |_, (indices, sum): (Range<usize>, &mut [T])| {
        let rows = indices.start / b.column_count..indices.end / b.column_count;
        dispatch_product(sum, a.slice_rows(rows), b, Region::Full);
    };
    let entries_per_task = rows_per_task * b.column_count;
    parallel_reduce(
        sum.len(),
        (0..sum.len(), sum),
        entries_per_task,
        true,
        &run_task,
        &|(), ()| (),
    );
}

/// [`add_product`] for a symmetric product. The entries of `sum` below the diagonal become unspecified.
pub(crate) fn add_upper_product<T: Scalar>(sum: &mut [T], a: Matrix<'_, T>, b: Matrix<'_, T>) {
    dispatch_product(sum, a, b, Region::UpperTriangle);
}

/// Selects the instruction set and the tile width. A tile of 6 × 2 vectors needs 15 registers, and one of 6 × 4 needs
/// 29: AVX-512 and NEON have 32, and SSE and AVX2 have 16.
#[inline(never)]
fn dispatch_product<T: Scalar>(sum: &mut [T], a: Matrix<'_, T>, b: Matrix<'_, T>, region: Region) {
    let sum = T::as_simd_lanes_mut(sum);
    let (a, b) = (a.into_simd_lanes(), b.into_simd_lanes());
    match detect_level() {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        fearless_simd::Level::Avx512(simd) => multiply_blocks::<_, _, 4>(simd, sum, a, b, region),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        fearless_simd::Level::Avx2(simd) => multiply_blocks::<_, _, 2>(simd, sum, a, b, region),
        #[cfg(target_arch = "aarch64")]
        fearless_simd::Level::Neon(simd) => multiply_blocks::<_, _, 4>(simd, sum, a, b, region),
        // `dispatch!` would compile two more copies of the product for x86-64.
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        level => {
            let simd = level.as_sse2().expect("the target has SSE2");
            multiply_blocks::<_, _, 2>(simd, sum, a, b, region)
        }
        #[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
        level => {
            fearless_simd::dispatch!(level, simd => multiply_blocks::<_, _, 2>(simd, sum, a, b, region))
        }
    }
}

/// Packs one block of B at a time, and multiplies each tile of A by it.
fn multiply_blocks<T: SimdFloatElement, S: Simd, const TILE_VECTORS: usize>(
    simd: S,
    sum: &mut [T],
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    region: Region,
) {
    let lane_count = Vector::<T, S>::LEN;
    let mut packed_a = Vec::new();
    let mut packed_b = Vec::new();
    for terms in split_range(a.column_count, BLOCK_DEPTH) {
        let depth = terms.len();
        let block_width = MAX_PACKED_BYTES / size_of::<T>() / depth;
        let block_width = block_width.next_multiple_of(TILE_VECTORS * lane_count);
        let a_block = a.slice_columns(terms.clone());
        let b_rows = b.slice_rows(terms);
        for columns in split_range(b.column_count, block_width) {
            pack_b(simd, b_rows.slice_columns(columns.clone()), &mut packed_b);
            let row_count = match region {
                Region::Full => a.row_count,
                Region::UpperTriangle => columns.end,
            };
            for rows in split_range(row_count, TILE_ROWS) {
                let skipped_vectors = match region {
                    Region::Full => 0,
                    Region::UpperTriangle => rows.start.saturating_sub(columns.start) / lane_count,
                };
                let column_offset = columns.start + skipped_vectors * lane_count;
                let output = OutputRows {
                    entries: &mut sum[rows.start * b.column_count..rows.end * b.column_count],
                    row_stride: b.column_count,
                    column_offset,
                };
                let is_reused =
                    columns.end - column_offset > MAX_VECTORS_WITHOUT_PACKING * lane_count;
                let mut a_tile = a_block.slice_rows(rows);
                if a_tile.column_stride != 1 && a_tile.row_count == TILE_ROWS && is_reused {
                    a_tile = pack_a(a_tile, &mut packed_a);
                }
                let panels = &packed_b[skipped_vectors * depth..];
                multiply_panels::<T, S, TILE_VECTORS>(simd, output, a_tile, panels);
            }
        }
    }
}

/// Splits `0..len` into consecutive ranges of at most `max_len` indices.
fn split_range(len: usize, max_len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(max_len).map(move |start| start..len.min(start + max_len))
}

/// Copies a column-major `tile` of `TILE_ROWS` rows into `buffer`, where its columns are contiguous.
fn pack_a<'a, T: SimdFloatElement>(
    tile: Matrix<'_, T>,
    buffer: &'a mut Vec<[T; TILE_ROWS]>,
) -> Matrix<'a, T> {
    buffer.resize(tile.column_count, [T::default(); TILE_ROWS]);
    for (k, column) in buffer.iter_mut().enumerate() {
        column.copy_from_slice(&tile.entries[k * tile.column_stride..][..TILE_ROWS]);
    }
    Matrix::new(buffer.as_flattened(), TILE_ROWS).transposed()
}

/// Copies `block` into `panels`. A panel is one vector wide and holds every row of `block`. Lanes past the last column
/// hold arbitrary values, and only reach accumulators that are discarded.
fn pack_b<T: SimdFloatElement, S: Simd>(
    simd: S,
    block: Matrix<'_, T>,
    panels: &mut Vec<Vector<T, S>>,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let lane_count = Vector::<T, S>::LEN;
            panels.clear();
            panels.reserve(block.column_count.div_ceil(lane_count) * block.row_count);
            for column_offset in (0..block.column_count).step_by(lane_count) {
                append_panel(simd, block.slice_columns(column_offset..block.column_count), panels);
            }
        },
    )
}

/// Appends the first vector of each row of `source` to `panels`.
#[inline(always)]
fn append_panel<T: SimdFloatElement, S: Simd>(
    simd: S,
    source: Matrix<'_, T>,
    panels: &mut Vec<Vector<T, S>>,
) {
    let lane_count = Vector::<T, S>::LEN;
    // Whole vectors can be loaded from contiguous rows, until one would overrun `source.entries`.
    let loaded_row_count = match source.entries.len().checked_sub(lane_count) {
        Some(last_offset) if source.column_stride == 1 => {
            source.row_count.min(last_offset / source.row_stride + 1)
        }
        _ => 0,
    };
    // `extend` would not be inlined, and would copy with the baseline instruction set.
    for k in 0..loaded_row_count {
        panels.push(Vector::<T, S>::from_slice(
            simd,
            &source.entries[k * source.row_stride..][..lane_count],
        ));
    }
    for k in loaded_row_count..source.row_count {
        let row = &source.entries[k * source.row_stride..];
        let mut vector = Vector::<T, S>::splat(simd, T::default());
        for (j, lane) in vector.as_mut_slice().iter_mut().enumerate() {
            *lane = row[j.min(source.column_count - 1) * source.column_stride];
        }
        panels.push(vector);
    }
}

/// At most `TILE_ROWS` whole rows of the output, and the first column of the next tile.
struct OutputRows<'a, T> {
    entries: &'a mut [T],
    row_stride: usize,
    column_offset: usize,
}

/// Adds the product of `a_tile` and `panels` to `output`, with the widest tiles that the remaining panels fill.
fn multiply_panels<T: SimdFloatElement, S: Simd, const TILE_VECTORS: usize>(
    simd: S,
    mut output: OutputRows<'_, T>,
    a_tile: Matrix<'_, T>,
    mut panels: &[Vector<T, S>],
) {
    let depth = a_tile.column_count;
    simd.vectorize(
        #[inline(always)]
        || {
            while panels.len() >= TILE_VECTORS * depth {
                add_tile::<T, S, TILE_VECTORS>(simd, &mut output, a_tile, &mut panels);
            }
            if TILE_VECTORS > 2 && panels.len() >= 2 * depth {
                add_tile::<T, S, 2>(simd, &mut output, a_tile, &mut panels);
            }
            if !panels.is_empty() {
                add_tile::<T, S, 1>(simd, &mut output, a_tile, &mut panels);
            }
        },
    )
}

/// Adds the product of `a_tile` and the first `VECTORS` of `panels` to `output`, and advances both past that tile.
#[inline(always)]
fn add_tile<T: SimdFloatElement, S: Simd, const VECTORS: usize>(
    simd: S,
    output: &mut OutputRows<'_, T>,
    a_tile: Matrix<'_, T>,
    panels: &mut &[Vector<T, S>],
) {
    let lane_count = Vector::<T, S>::LEN;
    let mut tile_panels: [&[Vector<T, S>]; VECTORS] = [&[]; VECTORS];
    for panel in &mut tile_panels {
        (*panel, *panels) = panels.split_at(a_tile.column_count);
    }
    let tile = multiply_tile(simd, a_tile, tile_panels);

    let tile_width = VECTORS * lane_count;
    let is_interior = output.entries.len() == TILE_ROWS * output.row_stride
        && output.column_offset + tile_width <= output.row_stride;
    if is_interior {
        for (i, vectors) in tile.into_iter().enumerate() {
            let row =
                &mut output.entries[i * output.row_stride + output.column_offset..][..tile_width];
            for j in 0..VECTORS {
                add_vector(simd, &mut row[j * lane_count..][..lane_count], vectors[j]);
            }
        }
    } else {
        add_edge_tile(simd, output, tile);
    }
    output.column_offset += tile_width;
}

/// Adds the entries of `tile` that lie inside `output`.
#[inline(always)]
fn add_edge_tile<T: SimdFloatElement, S: Simd, const VECTORS: usize>(
    simd: S,
    output: &mut OutputRows<'_, T>,
    tile: [[Vector<T, S>; VECTORS]; TILE_ROWS],
) {
    let lane_count = Vector::<T, S>::LEN;
    for (row, vectors) in output.entries.chunks_mut(output.row_stride).zip(&tile) {
        for (sums, vector) in row[output.column_offset..].chunks_mut(lane_count).zip(vectors) {
            if sums.len() == lane_count {
                add_vector(simd, sums, *vector);
            } else {
                sums.iter_mut().zip(vector.as_slice()).for_each(|(sum, &lane)| *sum += lane);
            }
        }
    }
}

#[inline(always)]
fn add_vector<T: SimdFloatElement, S: Simd>(simd: S, sums: &mut [T], vector: Vector<T, S>) {
    (Vector::<T, S>::from_slice(simd, sums) + vector).store_slice(sums);
}

/// The micro-kernel: returns `a_tile` times `panels`. Rows past the last one of `a_tile` repeat it.
#[inline(always)]
fn multiply_tile<T: SimdFloatElement, S: Simd, const VECTORS: usize>(
    simd: S,
    a_tile: Matrix<'_, T>,
    panels: [&[Vector<T, S>]; VECTORS],
) -> [[Vector<T, S>; VECTORS]; TILE_ROWS] {
    let depth = a_tile.column_count;
    let mut tile = [[Vector::<T, S>::splat(simd, T::default()); VECTORS]; TILE_ROWS];
    // The slices have one length, so one bounds check per term covers all rows.
    let row_span = (depth - 1) * a_tile.column_stride + 1;
    let mut rows = [a_tile.entries; TILE_ROWS];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &a_tile.entries[i.min(a_tile.row_count - 1) * a_tile.row_stride..][..row_span];
    }
    for k in 0..depth {
        for i in 0..TILE_ROWS {
            accumulate_row(simd, &mut tile[i], rows[i][k * a_tile.column_stride], panels, k);
        }
    }
    tile
}

/// Adds `factor` times row `k` of `panels` to `accumulators`.
///
/// With `std` on x86-64 and AArch64 the multiply-add is fused, in software if the processor lacks the instruction.
#[inline(always)]
fn accumulate_row<T: SimdFloatElement, S: Simd, const VECTORS: usize>(
    simd: S,
    accumulators: &mut [Vector<T, S>; VECTORS],
    factor: T,
    panels: [&[Vector<T, S>]; VECTORS],
    k: usize,
) {
    let factor = Vector::<T, S>::splat(simd, factor);
    for j in 0..VECTORS {
        #[cfg(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")))]
        let sum = fearless_simd::SimdFloat::mul_add_precise(factor, panels[j][k], accumulators[j]);
        #[cfg(not(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64"))))]
        let sum = factor * panels[j][k] + accumulators[j];
        accumulators[j] = sum;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Random;
    use crate::linalg::tests::run_at_every_level;
    use fearless_simd::dispatch;

    /// `[row_count, term_count, column_count]`: edge tiles, several blocks in each direction, and a threaded product.
    const SHAPES: [[usize; 3]; 9] = [
        [1, 1, 1],
        [5, 3, 1],
        [1, 9, 40],
        [9, 1, 9],
        [7, 300, 19],
        [13, 5, 33],
        [48, 65, 10],
        [8, 513, 150],
        [101, 150, 140],
    ];

    fn generate_entries<T: Scalar>(len: usize, stream: u64) -> Vec<T> {
        let mut random = Random::new(1, stream);
        (0..len).map(|_| T::from_f64(random.weight() * random.unit())).collect()
    }

    /// The documented order of operations, in scalar code.
    fn add_reference_product<T: Scalar>(sum: &mut [T], a: Matrix<'_, T>, b: Matrix<'_, T>) {
        let is_fused =
            cfg!(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")));
        for (index, entry) in sum.iter_mut().enumerate() {
            let (i, j) = (index / b.column_count, index % b.column_count);
            for start in (0..a.column_count).step_by(256) {
                let mut partial_sum = T::zero();
                for k in start..a.column_count.min(start + 256) {
                    let left = a.entries[i * a.row_stride + k * a.column_stride];
                    let right = b.entries[k * b.row_stride + j * b.column_stride];
                    partial_sum = if is_fused {
                        left.mul_add(right, partial_sum)
                    } else {
                        left * right + partial_sum
                    };
                }
                *entry += partial_sum;
            }
        }
    }

    fn check_full_products<T: Scalar>() {
        for shape @ [row_count, term_count, column_count] in SHAPES {
            let a = generate_entries::<T>(row_count * term_count, 0);
            let b = generate_entries::<T>(term_count * column_count, 1);
            let initial = generate_entries::<T>(row_count * column_count, 2);
            for a in [Matrix::new(&a, term_count), Matrix::new(&a, row_count).transposed()] {
                for b in [Matrix::new(&b, column_count), Matrix::new(&b, term_count).transposed()] {
                    let mut expected = initial.clone();
                    add_reference_product(&mut expected, a, b);
                    run_at_every_level(|| {
                        let mut actual = initial.clone();
                        add_product(&mut actual, a, b);
                        assert!(actual == expected, "shape {shape:?} at {:?}", detect_level());
                    });
                }
            }
        }
    }

    fn check_upper_products<T: Scalar>() {
        for column_count in (1..=35).chain([150]) {
            let entries = generate_entries::<T>(260 * column_count, 0);
            let matrix = Matrix::new(&entries, column_count);
            let initial = generate_entries::<T>(column_count * column_count, 1);
            let mut expected = initial.clone();
            add_reference_product(&mut expected, matrix.transposed(), matrix);
            run_at_every_level(|| {
                let mut actual = initial.clone();
                add_upper_product(&mut actual, matrix.transposed(), matrix);
                for i in 0..column_count {
                    let upper = i * column_count + i..(i + 1) * column_count;
                    assert!(
                        actual[upper.clone()] == expected[upper],
                        "row {i} of {column_count} at {:?}",
                        detect_level()
                    );
                }
            });
        }
    }

    #[test]
    fn add_product_matches_scalar_reference_bit_for_bit() {
        check_full_products::<f32>();
        check_full_products::<f64>();
    }

    #[test]
    fn add_upper_product_matches_scalar_reference_bit_for_bit() {
        check_upper_products::<f32>();
        check_upper_products::<f64>();
    }

    /// AVX-512 and NEON use this tile width, and the test machine may have neither.
    #[test]
    fn tiles_of_four_vectors_match_scalar_reference_bit_for_bit() {
        for column_count in 1..=40 {
            let a = generate_entries::<f64>(13 * 7, 0);
            let b = generate_entries::<f64>(7 * column_count, 1);
            let (a, b) = (Matrix::new(&a, 7), Matrix::new(&b, column_count));
            let mut expected = vec![1.0; 13 * column_count];
            let mut actual = expected.clone();
            add_reference_product(&mut expected, a, b);
            dispatch!(detect_level(), simd => multiply_blocks::<_, _, 4>(simd, &mut actual, a, b, Region::Full));
            assert_eq!(actual, expected, "{column_count} columns");
        }
    }

    #[test]
    fn add_product_confines_nan_to_its_row_and_column() {
        let mut a = vec![1.0; 7 * 3];
        let mut b = vec![1.0; 3 * 5];
        a[6 * 3] = f64::NAN;
        b[5] = f64::NAN;
        let mut sum = vec![0.0; 7 * 5];
        add_product(&mut sum, Matrix::new(&a, 3), Matrix::new(&b, 5));
        for (index, entry) in sum.into_iter().enumerate() {
            let is_affected = index / 5 == 6 || index % 5 == 0;
            assert!(
                if is_affected { entry.is_nan() } else { entry == 3.0 },
                "entry {index} is {entry}"
            );
        }
    }
}
