"""Give each claim of a text a verdict: `api.verify_claims`, and `verifier.ClaimVerifier`."""
