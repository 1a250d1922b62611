"""The collapsed sampler.

Given the scales, a regression with normal noise is a Gaussian system, whose coefficients and group
effects integrate out. In reading order, the Python side:

- `sampler` warms chains up, runs them and names their draws;
- `problem` states a specification in the compiled code's terms, `terms` arranges its groups, and
  `reduction` turns its table into a few rows with the same likelihood;
- `schedule` is the table of moves, and `chain` gives one chain its `state`;
- `scouts` looks for the other modes that heavy-tailed noise allows;

and the compiled side, whose kernels take that state:

- `iteration` is the way in;
- `system` gives the marginal likelihood of the scales, and draws the coefficients;
- `scales` has their prior and the proposals for shared ones, and `sweep` updates local ones;
  `passes` makes those moves, with the coefficients integrated out or given, and `focus` with a few
  integrated out;
- `effects` draws the group effects, and takes several group terms in turn; `covariance` and
  `effectwise` move the scales of correlated ones;
- `stand_in` makes all this a proposal for any other family, and `corrected` keeps it exact;
- `modes` crosses between the modes that the scouts find;
- `linear` and `native` are the bridge to BLAS and to machine code, and `batched` works on all
  levels' small matrices at once.
"""
