//! The density sections: not built yet.

use crate::analysis::Analysis;
use crate::report::Section;
use crate::store::Run;

pub(super) fn sections(_run: &Run, _analysis: &Analysis) -> Vec<Section> {
    Vec::new()
}
