"""A second opinion: the rules read slowly, with sets. It shares no code with the package."""

END_TURN, DRAW, SILENT = 80, 81, 82


def card(number):
    return number // 20, number % 20 + 1


def number_of(a_card):
    return 20 * a_card[0] + a_card[1] - 1


class RowGame:
    def __init__(self, variant, play_on, hands, pile, first, deck=None):
        self.variant, self.play_on = variant, play_on
        self.hands = [{card(each) for each in hand} for hand in hands]
        self.pile = [card(each) for each in pile]
        self.table = {(c, n) for c in range(4) for n in (1, 11)} if variant == "junior" else set()
        self.table &= deck or self.table
        self.deck = self.table.union(self.pile, *self.hands)
        self.opening = self.winner = self.first_card = None
        if variant in ("classic", "mini"):
            self.opening = next((c, 11) for c in range(4) if any((c, 11) in h for h in self.hands))
            first = next(seat for seat, hand in enumerate(self.hands) if self.opening in hand)
        self.player, self.has_laid = first, False
        self.laid_by, self.waiting, self.drawn = {}, {}, set()
        self.lacks = [set() for _ in hands]

    def fits(self, a_card):
        colour, number = a_card
        if a_card in self.table:
            return False
        if any(laid[0] == colour for laid in self.table):
            return (colour, number - 1) in self.table or (colour, number + 1) in self.table
        if self.variant == "number_change":
            return number in (10, 11, 12)
        if self.variant == "free_start":
            return self.first_card is None or number == self.first_card[1]
        return number == 11

    def fitting(self):
        return set(filter(self.fits, self.deck))

    def legal(self):
        if self.winner is not None:
            return []
        if self.opening and not self.table:
            return [number_of(self.opening)]
        actions = sorted(number_of(each) for each in self.hands[self.player] if self.fits(each))
        if self.has_laid:
            return [*actions, END_TURN]
        return actions or [DRAW if self.pile else END_TURN]

    def lay(self, a_card):
        """True if it was the round's first card."""
        is_first = not self.table
        if is_first:
            self.first_card = a_card
            for lacks in self.lacks if self.opening else []:
                lacks |= {(colour, 11) for colour in range(a_card[0])}
        self.table.add(a_card)
        self.laid_by[a_card], self.has_laid = self.player, True
        self.waiting = {c: n for c, n in self.waiting.items() if c in self.table or self.fits(c)}
        return is_first

    def end_turn(self):
        for each in self.fitting():
            self.waiting[each] = self.waiting.get(each, 0) + 1
        self.player, self.has_laid = (self.player + 1) % len(self.hands), False

    def apply(self, action):
        hand = self.hands[self.player]
        if action >= END_TURN and not self.has_laid:
            self.lacks[self.player] |= self.fitting()
        if action == END_TURN:
            self.end_turn()
        elif action == DRAW:
            for _ in range(min(1 if self.variant == "junior" else 3, len(self.pile))):
                top = self.pile.pop(0)
                if self.fits(top):
                    self.drawn.add(top)
                    if not self.lay(top) and self.play_on:
                        return
                    break
                hand.add(top)
                self.lacks[self.player] &= self.fitting()
            self.end_turn()
        else:
            hand.remove(card(action))
            is_first = self.lay(card(action))
            if not hand:
                self.winner = self.player
            elif is_first:
                self.end_turn()

    def penalties(self):
        return tuple(sum(number for _, number in hand) for hand in self.hands)

    def observation(self, seat):
        players = len(self.hands)
        order = [(seat + steps) % players for steps in range(players)]
        everything = [card(number) for number in range(80)]

        def plane(cards):
            return [int(each in cards) for each in everything]

        return {
            "hand": plane(self.hands[seat]),
            "table": plane(self.table),
            "fits": plane(self.fitting()),
            "deck": plane(self.deck),
            "drawn": plane(self.drawn),
            "laid_by": [
                1 + order.index(self.laid_by[c]) if c in self.laid_by else 0 for c in everything
            ],
            "waiting": [min(self.waiting.get(each, 0), 127) for each in everything],
            "lacks": [plane(self.lacks[s] - self.table) for s in order]
            + [[0] * 80] * (6 - players),
            "hand_sizes": [len(self.hands[s]) for s in order] + [0] * (6 - players),
            "pile_size": len(self.pile),
            "turn": order.index(self.player),
            "has_laid": int(self.has_laid),
            "players": players,
            "variant": ["classic", "number_change", "free_start", "junior", "mini"].index(
                self.variant
            ),
            "play_on_after_draw": int(self.play_on),
        }

    def blocker(self):
        """The scripted baseline's move, from its description."""
        legal, hand = self.legal(), self.hands[self.player]
        cards = [card(action) for action in legal if action < END_TURN]
        if not cards or (self.has_laid and not self.can_lay_all(hand)):
            return legal[-1]
        return number_of(max(cards, key=lambda each: (self.score(each, hand), -number_of(each))))

    def can_lay_all(self, hand):
        table, left = set(self.table), set(hand)
        while fitting := sorted(filter(self.fits, left)):
            self.table.add(fitting[0])
            left.remove(fitting[0])
        self.table = table
        return not left

    def score(self, a_card, hand):
        colour, number = a_card
        starts, tenths = all(laid[0] != colour for laid in self.table), 0
        for step in (1, -1):
            if starts or (colour, number - step) in self.table:
                beyond = []
                while (colour, number + step * (len(beyond) + 1)) in self.deck - self.table:
                    beyond.append((colour, number + step * (len(beyond) + 1)) in hand)
                if any(beyond):
                    farthest = max(place for place, held in enumerate(beyond) if held)
                    tenths += 1 + 20 * beyond[:farthest].count(False)
                else:
                    tenths -= 5 * len(beyond)
        return tenths


class PartnersGame(RowGame):
    def __init__(self, variant, play_on, hands, pile, first, deck=None):
        super().__init__("classic", play_on, hands, pile, first, deck)
        self.calls, self.calling = [0] * 4, False

    def legal(self):
        return list(range(SILENT, SILENT + 9)) if self.calling else super().legal()

    def end_turn(self):
        seat = self.player
        super().end_turn()
        self.player, self.calling = seat, True

    def apply(self, action):
        seat = self.player
        if not self.calling:
            super().apply(action)
            if self.hands[seat]:
                return
            self.calls[seat] = 0
            if not self.hands[(seat + 2) % 4]:
                return
            self.winner = None
            self.end_turn()
        else:
            self.calls[seat] = action - SILENT
        self.calling = False
        self.player = next(s % 4 for s in range(seat + 1, seat + 4) if self.hands[s % 4])

    def penalties(self):
        own = super().penalties()
        return (own[0] + own[2], own[1] + own[3]) * 2

    def observation(self, seat):
        calls = self.calls[seat:] + self.calls[:seat]
        return super().observation(seat) | {"calls": calls, "calling": int(self.calling)}

    def blocker(self):
        return SILENT if self.calling else super().blocker()

    def need(self):
        """The call of `caller`, from its description."""
        hand, needs = self.hands[self.player], {SILENT: 0}
        for colour in range(4):
            for side, numbers in enumerate([range(11, 0, -1), range(11, 21)]):
                unlaid = [(colour, n) for n in numbers if (colour, n) in self.deck - self.table]
                held = [each in hand for each in unlaid]
                if any(held) and not held[0]:
                    farthest = max(place for place, own in enumerate(held) if own)
                    needs[SILENT + 1 + 2 * colour + side] = held[:farthest].count(False)
        return max(needs, key=needs.get)


def ratefix_cards_won(stacks, lots, guesses):
    players, won = len(stacks), [0] * len(stacks)
    for trick, lot in enumerate(lots):
        total = sum(card(stack[trick])[1] for stack in stacks)
        misses = [abs(guess - total) for guess in guesses[trick * players : (trick + 1) * players]]
        closest = [seat for seat, miss in enumerate(misses) if miss == min(misses)]
        won[closest[lot % len(closest)]] += players
    return won
