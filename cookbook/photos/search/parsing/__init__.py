"""Reading dates, places and people out of a sentence, by rules, in English and Chinese."""
