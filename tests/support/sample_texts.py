"""Made-up texts that several tests share."""

import random


def paragraphs(count):
    return "\n\n".join(f"Paragraph {number}. " + "The pump ran all night. " * 4 + "Done." for number in range(count))


PAGES = ["The boiler was inspected in March.", "The pump needs new seals.", "The invoice is due in May."]


SENTENCES = {
    "sport": ["The striker scored twice in the football match.", "Our tennis champion won the final set."],
    "cooking": ["Fry the onions in butter and add the garlic.", "Bake the cake in the oven for an hour."],
}


def notes(count, sentences):
    chance = random.Random(0)
    return {
        f"{label}/{number}.txt": " ".join(chance.choices(own, k=sentences)) + f" Note {number}."
        for label, own in SENTENCES.items()
        for number in range(count // 2)
    }
