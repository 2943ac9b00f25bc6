"""The fixed prompts. Each stops where many words could follow, since certainty hides an error."""

#: The model goes on for this many tokens. All but the first are computed one at a time.
TOKENS = 10
#: How many of the likeliest tokens are compared at each place. ollama gives no more.
LIKELIEST = 20

#: They differ in length, because the size of a batch decides which kernel is used.
SHORT = (
    "When the train stopped in the middle of the night, the old woman opened her bag and",
    "def summarise(rows):\n    totals = {}\n    for name, price, count in rows:\n        if",
    "Bees visit many flowers on one flight. They carry pollen from plant to plant, and so a "
    "farmer who grows apples or beans needs them as much as rain. In recent years their numbers "
    "have fallen in many countries. Scientists believe that one reason is",
    "Am Sonntag fuhren wir mit dem Rad an den See, und dort sahen wir",
    "Question: What should I cook tonight? I have rice, two eggs and an onion.\nAnswer: You",
    "In 1887 the town had 4,210 people, 12 shops and 3 schools. By 1920 it had",
)

_PARAGRAPHS = (
    "The island has one harbour, and the ferry comes to it twice a week. It brings flour, fuel, "
    "letters and a few visitors. In winter the wind often keeps it away, so every house has a "
    "cellar with enough food for a month. The people are used to waiting, and they seldom "
    "complain about it. They say that the sea has its own calendar.",
    "Marta keeps the only shop. She knows what each family buys, and she orders it before they "
    "ask. Her brother Jonas repairs boats in a shed behind the church. He once studied to be an "
    "engineer on the mainland, but he came home after two years and has never said why. On most "
    "evenings they play cards in her kitchen and listen to the weather report.",
    "The school has eleven pupils and one teacher. Last spring the children measured the height "
    "of the tide every day, and wrote the numbers on a long roll of paper. They found that the "
    "water rose highest just after the full moon. The roll now hangs in the hall, next to a map "
    "that shows where seventeen ships have sunk.",
    "Electric power comes from two windmills and an old diesel engine. The engine is loud, and "
    "its parts are hard to find. The council would like to replace it with batteries, which "
    "would cost as much as the island earns from fishing in three years. Some think that this is "
    "a fair price. Others would rather spend the money on a doctor.",
    "On the northern cliffs live thousands of birds. Each summer a group of students comes to "
    "count them, and sleeps in the empty lighthouse. The students put rings on the legs of the "
    "young ones. One bird that got its ring here was found nine years later on a beach in "
    "Brazil, thin and tired but still alive.",
    "Nobody knows who built the stone wall that crosses the island from east to west. It is older "
    "than the church, and too low to hold sheep. A professor dug beside it for a whole autumn, "
    "and found only a broken pot, some fish bones and a blue glass bead. His book about them has "
    "four hundred pages.",
    "In October a storm tore the roof from the fish store and threw a boat onto the road. No one "
    "was hurt. The next morning everyone came out with ladders and hammers, and by dark the roof "
    "was back in its place. Afterwards they ate soup together in the school, and the oldest man "
    "told them about a storm that had been much worse.",
    "Young people usually leave at sixteen, to finish school in the city. About one in three "
    "comes back. Lately a few strangers have moved in as well, because they can do their work "
    "over the telephone line. They paint their houses in bright colours, plant trees that the "
    "salt soon kills, and ask a great many questions.",
)

#: Each has over 512 tokens, and so fills a whole batch. They begin differently, so that a server
#: cannot answer one from its cache of the other.
LONG = (
    "\n\n".join([*_PARAGRAPHS, "Of all these things, visitors are most surprised by the"]),
    "\n\n".join([*reversed(_PARAGRAPHS), "One day Marta told her brother that she wanted to"]),
)

#: In the order in which they are asked. The last is timed, when all kernels have been compiled.
PROMPTS = (*SHORT, *LONG)
