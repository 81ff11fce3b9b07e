"""Members for tables of events with a rare class: boosted trees and a sparse linear model."""
