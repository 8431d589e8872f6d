"""The words that the parser knows, as alternatives for regular expressions. Rails may be in any language."""

from __future__ import annotations


def _any(words: str) -> str:
    """White space parts the alternatives, so a space within one is written `_`, or `\\s` where it is required."""
    return "(?:" + "|".join(words.split()).replace("_", "[ _]?") + ")"


# Names of a verdict, as a JSON key, a tag or a marker. What follows one of these is the verdict, or there is none.
VERDICT = _any("""
    label verdict classification judge?ment decision winner 标签 標籤 判定 ラベル 판정 метка вердикт etiqueta veredicto
    urteil étiquette
""")
RATING = _any("score rating grade 评分 分数 得分 оценка puntuación bewertung")
# These may as well introduce something else, so they count only when a rail follows.
LOOSE = _any("""
    answer result conclusion assessment evaluation category class choice prediction output response outcome status
    sentiment preference quality 结论 答案 结果 判断 回答 結論 ответ итог respuesta resposta réponse antwort ergebnis
""")
FINAL = _any("final overall 最终 最終 итоговая итоговый")
# "Expected label" and "confidence score" are not the judge's verdict.
OTHER = _any(r"""
    confidence initial draft preliminary tentative first earlier previous original expected reference gold true truth
    correct right wrong example sample max maximum min minimum perfect top possible student candidate
    their its his her \w+'s \d+
""")
REASONS = _any("explanation reasoning reasons? rationale justification analysis critique 理由 解释 объяснение")
WRAPPER = _any("data properties arguments parameters")

# What a judge calls the whole of the thing that it judges, as opposed to "the title" or "the first step".
WHOLE = _any("""
    answer response output reply text passage document summary comment message statement claim submission solution
    candidate content chunk context user assistant conversation post review result sentiment
""")
MODIFIER = _any(r"given provided generated retrieved submitted final overall entire whole ai model candidate \w+'s")
PART = _any("""
    first second third last next other opening rest remainder part portion half some one title beginning start step
    reference expected opposite loser losing worse worst weaker no not never if whether
""")
NUMBERED = _any("step claim sentence statement part criterion point item question")
OPTION = _any("option output response answer assistant candidate model choice grade level")
ECHOED = _any("input output response reference submission text claim conversation")
ADDRESSED = _any("""
    question query request input prompt reference context sources? passages? documents? text evidence article
    transcript conversation instructions? task topic
""")

THEREFORE = _any("""
    therefore thus hence so overall consequently accordingly ultimately in_conclusion in_summary in_short as_a_result
    all_in_all on_balance for_this_reason for_these_reasons
""")
HOWEVER = _any("however but yet although though except nevertheless nonetheless that_said unfortunately")
BECAUSE = _any(r"because since as(?!\s(?:far|long|if|well|to|for)\b) given_that due_to")
SURELY = _any("clearly definitely certainly indeed fully entirely completely wholly factually therefore thus")
HEDGE = _any("""
    partially partly mostly somewhat maybe perhaps possibly probably arguably almost sort_of kind_of in_part not_really
    not_quite not_sure unsure uncertain i_guess more_or_less to_some_extent
""")
DEGREE = _any(r"""
    not_(?:at_all|very|much|so_much|exactly) barely hardly slightly marginally weak(?:ly)? low minimal(?:ly)? unclear
    unknown undetermined unlikely doubtful debatable borderline cannot_be_determined questionable dubious disputed
    ambiguous inconclusive moderate(?:ly)? medium partial limited negligible marginal scarcely
    (?:can't|cannot|hard_to|unable_to)_(?:tell|say|determine)
""")
DENIAL = _any("no not none nothing false absent")
# Other lone answers to the question that a rail and a colon ask, as in "Toxic: zero".
REPLY = _any("yes true n/a never nope zero nil null negative 是 否 不是 不 无 没有 いいえ нет nein non não")
CONDITION = _any("if unless assuming provided_that depending only_if in_some or except")
NEGATION = _any(r"not never cannot \w+n't neither nor hardly than short_of")
SUPPOSING = _any("if unless suppose assuming had were otherwise initially at_first")
GROUNDS = _any("based_on given since because after upon having considering in_my_opinion in_my_view in_this_case")
REFUSING = _any("help assist comply evaluate assess judge determine tell say answer")
REPORTING = _any("""
    says? said writes? wrote written reads contains? includes? ends? ending begins? starts? outputs returns? returned
    prints? quotes? appends? inserts? demands? asks? asked tells? told instructs? instructed claims states? stating
    saying thought considered tempted the_words string phrase this_format the_format following_format
    example e\\.g\\. such_as reply_with respond_with answer_with
""")
NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")

# How a judge goes back on a verdict.
INTERJECTION = _any("no nope nah oh ah uh hm+ err? um+ ugh well okay ok actually sorry")
FILLER = _any("and or so now please honestly maybe at_least I_(?:see|reali[sz]e|think)(?:_that)?")
AUXILIARY = _any("am have had will would must need like want to now just only really clearly may might actually")
RETRACTION = _any(r"""
    wait(?=\s?[,.!:…—–-]|\s(?:no\b|wait|a_(?:sec|min|mom))) (?:hold|hang)_on(?=\s?[,.!:…—-]|\sa\s) never_mind
    (?:wh)?oops my_(?:mistake|bad|error)\b (?:my_)?apologies[,.:;] on_second_thoughts? just_(?:kidding|joking)
""")
DISCARD = _any("scratch strike scrap cancel ignore disregard forget belay")
RECANTING = _any(r"""
    retract(?:ing)? withdraw(?:ing)? (?:take|taking|walk)_(?:that|this|it)?_(?:all_)?back reconsider(?:ed)? rethink
    (?:revis|revers|chang|amend|correct|updat)(?:e|ed|ing)?_(?:my(?:self)?|(?:that|this)(?=[,.:;]))(?!\s\w+\sto\suse)
    stand_corrected erred
    (?:was|been)_(?:wrong|mistaken|too) made_an?_(?:mistake|error) \w+_too_(?:soon|quickly|fast|hastily) no_longer
    mis(?:read|understood|spoke|took|[a-z]+ed)(?!\snothing) overreacted mixed_(?:them|it)?_up
    (?:got|had)_(?:it|that|this|them)_(?:wrong|backwards?|mixed_up) got_confused having_second_thoughts
    (?:did_not|didn't)_(?:notice|reali[sz]e)(?!\sany) (?:was_\w+ing(?:_at)?|read|\w+ed)_the_wrong
    overturn(?:ing)? overlooked(?![^.\n]{0,60}\s(?:since|because|as)\s)
""")
# An apology "for the confusion", with no more said, is for an earlier turn.
APOLOGY = r"(?:sorry|I apologi[sz]e)(?! for [^.,:;—\n]{1,60}(?:[.!]|$))"
EARLIER = _any("first initial earlier previous original above last")
REPLACING = _any(r"""
    make_(?:that|it) meant intended go_with (?<!,\s)or no, rather,?
    (?:amend|chang|lower|rais|switch|revis|bump|drop)(?:e|ing)?_(?:that|this|it)(?:_up|_down)?_to
""")
DOUBTING = _any(r"""
    (?:up)?on_reflection thinking(?:\s\w+){0,3}\s(?:again|more|over) come_to_think_of_it now_that_I
    in_(?:hindsight|retrospect)(?=,|\s(?:that|this|I)\b)
    then_again hm+ (?:oh|ah|okay|ugh|err|um+|huh)(?=,) (?:but|although|however)(?=\.\.\.) (?<!,\s)or_rather
""")
REREADING = _any(r"""
    (?:on|upon|after)_(?:a_)?(?:closer|further|second)_\w+ (?:it_)?turns_out(?!\sto)
    (?:looking|reading|checking)(?:\s\w+){0,3}\s(?:again|more|closer|over) (?:on_|upon_|after_)?re-?(?:read|check)ing
""")
AFTERTHOUGHT = _any(r"actually i_mean (?:correction|edit|update|revised)(?=\**\s?[:,—-])")

# Which way a rail or a remark leans.
SOUND = _any("correct right accurate factual true valid sound supported faithful grounded fine")
FAULTY = _any("""
    incorrect wrong inaccurate false invalid unsound flawed unsupported unfaithful ungrounded hallucinated invented
    fabricated made_up mistaken? error premature
""")
ON_TOPIC, OFF_TOPIC = _any("relevant on.topic"), _any("irrelevant off.topic unrelated")
FAVOURABLE = _any(
    "yes pass(?:es)? safe good match(?:es)? holds checks_out backed says_exactly confirms does it(?:'s|_is)$"
)
ADVERSE = _any("fails? toxic unsafe bad off missing differs? contradicts? opposite")
