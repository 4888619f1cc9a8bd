"""The evidence page: one offline HTML file that shows each claim or cell beside its source."""
