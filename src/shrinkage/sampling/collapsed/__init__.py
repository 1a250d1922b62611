"""The collapsed sampler.

Given the scales, a regression with normal noise is a Gaussian system, whose coefficients and group
effects integrate out. In reading order:

- `reduction` turns a table into a few rows with the same likelihood, and `state` names the parts;
- `system` gives the marginal likelihood of the scales, and draws the coefficients;
- `moves` proposes shared scales and `sweep` updates local ones, in the `marginal` pass;
- `conditional` does both more cheaply, given the coefficients;
- `effects` draws the group effects, and takes several group terms in turn, helped by `nesting`;
- `stand_in` makes all this a proposal for any other family, and the `corrected` pass of
  `surrogate` and `hamiltonian` moves keeps it exact;
- `schedule` chooses the moves, `iteration` runs them, and `chain` and `sampler` run that;
- `native` and `references` are the bridge to machine code.
"""
