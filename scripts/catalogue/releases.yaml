# The catalogue's contents: PyPI's final releases in these ranges, in each build that the recipe offers.
# Of the releases in `last_patch_only`, it has only the last of each minor series.
torch: {range: ">=1.4", last_patch_only: "<1.7"}
tensorflow: {range: ">=1.13", last_patch_only: "<2.13"}
dgl: {range: ">=0.5", last_patch_only: ">=0"}
jax: {range: ">=0.4.30", last_patch_only: ">=0.5"}
cupy: {range: ">=11.6,!=12.0.*,!=12.1.*,!=12.2.*", last_patch_only: ">=0"}
