//! What holds the memory of a heap.
//!
//! A runtime reads a [`Graph`], and nothing here knows how. The analysis has five steps:
//!
//! | Module | Finds |
//! |---|---|
//! | `dominators` | What each object retains: the memory that would be freed with it |
//! | `paths` | Each object's shortest path from a root |
//! | `outline` | The tree of those paths, in which siblings and the links of a list are one group |
//! | `growth` | How much each group has grown since an earlier look |
//! | `holders` | The groups that explain the heap, or its growth |

mod dominators;
mod graph;
mod growth;
mod holders;
mod outline;
mod paths;
mod report;
mod step;
#[cfg(test)]
mod tests;

pub use graph::{Edge, Graph, Heap, Id, Kind, Label, Name, Node, ROOT, Scalar};
pub use growth::FirstLook;
pub use holders::Holder;
pub use outline::Outline;
pub use report::{Losses, Missed, ProcessReport, Report, TypeRow};
pub use step::Step;
