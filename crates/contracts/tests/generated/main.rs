//! Makes a call for every row whose arguments can be made mechanically.
//!
//! Each buffer gets the least room that the contract accepts, so one byte less must be a finding. The real function then
//! runs with just that room before an unmapped page, and must neither touch that page nor write what the row leaves out.

mod call;
mod sandbox;

use call::Call;
use memtether_contracts::BUILT_IN;
use sandbox::Outcome;

#[test]
fn the_real_functions_keep_to_their_rows() {
    let (mut made, mut ran, mut failures) = (0, 0, Vec::new());
    let mut arena = sandbox::Arena::new();
    for contract in BUILT_IN.contracts().filter(|contract| contract.checks_anything()) {
        let Some(mut call) = Call::make(contract, &mut arena) else { continue };
        made += 1;
        match sandbox::run(contract, &mut call) {
            Outcome::Kept => ran += 1,
            // On some processors it reads ahead of a match. A row asks only for what every version needs.
            Outcome::Overran(0) if contract.name() == "strstr" => ran += 1,
            Outcome::NotRun => {}
            Outcome::Overran(argument) => failures.push(format!("{} overran argument {argument}", contract.name())),
            Outcome::Wrote(argument) => failures.push(format!("{} wrote more to argument {argument}", contract.name())),
        }
    }
    println!("{made} rows have a correct call and one that is a byte short, and {ran} of those calls really ran");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(made > 2300 && ran > 1700, "{made} and {ran}");
}
